"""Computing a frozen backbone's feature maps once for each view of an image."""
