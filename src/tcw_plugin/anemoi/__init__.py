"""tcw inside Anemoi: the exported checkpoint, the anemoi-inference runner and the anemoi-training processor."""
