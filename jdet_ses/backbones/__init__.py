"""Backbones, one family a file. `backbone.Backbone` is what models expect of them."""
