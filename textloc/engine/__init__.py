"""The annotation job: batches of images on Dask. Workers import this package, so it imports nothing."""
