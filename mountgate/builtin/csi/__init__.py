"""The reference CSI plugin."""
