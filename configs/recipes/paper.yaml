# S2ANet+SES as the SES-Net paper trains it: ResNet-50+SES from scratch on ImageNet, then DOTA.
# It trains on DOTA's train split and scores val, because the test labels are not public.
pretrain:
  extends: imagenet/resnet50_ses
finetune:
  extends: dota/s2anet_ses
