"""From a template, a product or a scene to a stored job."""
