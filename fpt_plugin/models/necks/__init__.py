"""The necks. Each maps a backbone's feature maps, finest first, to a tuple or a dict of them."""

from importlib import import_module
from pkgutil import iter_modules

# Importing a module registers its neck.
for _module in iter_modules(__path__):
    import_module(f".{_module.name}", __name__)
