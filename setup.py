"""Ship the top-level configs/ and kernels/ inside the package. The rest is in pyproject.toml."""

from setuptools import find_packages, setup

setup(
    packages=[
        *find_packages(include=["jdet_ses", "jdet_ses.*"]),
        "jdet_ses.configs",
        "jdet_ses.kernels",
    ],
    package_dir={"jdet_ses.configs": "configs", "jdet_ses.kernels": "kernels"},
    package_data={
        "jdet_ses": ["py.typed"],
        "jdet_ses.configs": ["*/*.yaml"],
        "jdet_ses.kernels": ["*.h", "*/*.h", "*/*.cuh"],
        "jdet_ses.reproduce": ["*/*.yaml"],
        "jdet_ses.runtime": ["shims/*/*.h", "shims/*/*/*.h", "shims/*/*/*.cuh"],
    },
    include_package_data=False,
)
