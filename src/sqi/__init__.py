"""sqi-farm, a render-farm manager. `sqi.client` is the only public Python interface."""

__version__ = "0.2.0"
