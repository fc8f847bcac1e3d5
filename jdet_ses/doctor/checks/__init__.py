"""Every kernel's checks, by name. Importing a module of this package registers its checks."""

import pkgutil
from importlib import import_module

from jdet_ses.doctor.registry import registered

for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")

CHECKS = {check.name: check for check in registered}
