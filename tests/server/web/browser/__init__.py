"""A package, so that Playwright stops after these tests: others cannot use asyncio beside it."""
