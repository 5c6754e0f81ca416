"""Features from frozen networks. Nothing here needs labels."""
