"""One checked wrapper for each kernel. Feature maps are (N, H, W, C), in float32 or bfloat16.

The four geometry ops here are public; the modules beside them serve the layers and models.
"""

from jdet_ses.ops.overlap import polygon_iou, polygon_nms, rotated_iou, rotated_nms

__all__ = ["polygon_iou", "polygon_nms", "rotated_iou", "rotated_nms"]
