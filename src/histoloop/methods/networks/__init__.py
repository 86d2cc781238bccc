"""What the methods that train a network on pixels share. Everything here imports PyTorch."""
