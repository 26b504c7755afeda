"""The steps of a pipeline run, their stored outputs, and the work before and after them."""
