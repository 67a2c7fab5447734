"""Python runs this as it starts. It puts the simulator under CuPy if, and only when, CuPy is imported."""

import sys
from importlib.machinery import PathFinder, SourceFileLoader

from tests.cuda.simulator.machine import Machine


class CupyLoader(SourceFileLoader):
    def exec_module(self, module):
        from tests.cuda.simulator import install

        install.before_cupy()
        super().exec_module(module)
        install.after_cupy(module)


class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name == "cucim" and not Machine.from_environment().cucim:
            raise ModuleNotFoundError("No module named 'cucim'", name=name)
        if name == "cupy" and (spec := PathFinder.find_spec(name, path)):
            spec.loader = CupyLoader(name, spec.origin)
            return spec
        return None


sys.meta_path.insert(0, Finder)
