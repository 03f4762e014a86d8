"""SLOs and observability for NVIDIA Triton Inference Server.

The public interface is the `triton-obs` command. Of the Python package only `__version__` is public.
"""

__all__ = ["__version__"]
__version__ = "0.1.0"
