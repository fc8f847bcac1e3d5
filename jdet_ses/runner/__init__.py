"""The main job: pretrain, finetune from those weights, evaluate and report."""
