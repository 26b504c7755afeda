"""A page that shows what naive target encoding does to a model, with numbers from our own encoder."""
