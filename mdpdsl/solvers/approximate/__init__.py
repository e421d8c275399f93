"""Values that are linear in some features: where the linear methods end, without sampling."""
