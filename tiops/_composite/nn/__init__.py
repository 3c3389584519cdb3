"""The layers and losses of neural networks, with PyTorch's arguments."""
