"""Fine-tune a sentence encoder on labelled texts. Only `torch_network.py` needs PyTorch."""
