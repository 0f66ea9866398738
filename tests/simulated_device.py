"""A simulated GPU for CPU-only torch. It computes on the CPU, and enforces CUDA's rules.

    with simulated_cuda() as counts:       # torch.cuda.is_available() is now true
        x = torch.ones(3, device="cuda")
        x.sum().item()                     # adds to counts.launches and counts.syncs
        x + torch.ones(3)                  # raises, as do x.numpy() and a CPU generator

Collectives need a gloo group, and like NCCL's they refuse CPU tensors. The block covers one thread.
It registers torch's PrivateUse1 backend for good, so give it a process of its own.
"""

import inspect
import random
from collections import Counter
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

BACKEND = torch.device("privateuseone", 0)  # what torch's C++ sees; Python sees "cuda"
INDEXING = {"index", "index_put", "_index_put_impl"}
TAKE_CPU_SCALARS = {"add", "sub", "rsub", "mul", "div", "pow", "where", "fill", "masked_fill"}
TAKE_CPU_SCALARS |= {"eq", "ne", "lt", "le", "gt", "ge", "minimum", "maximum", *INDEXING}
FLOATS_ONLY = {"mm", "bmm", "mv", "dot", "addmm", "addmv", "baddbmm"}
SYNCING = {"_local_scalar_dense", "equal", "nonzero", "masked_select", "bincount", "_unique2"}
SYNCING |= {"unique_dim", "unique_consecutive", "repeat_interleave"}
SYNCING |= {"_linalg_check_errors", "_linalg_eigh", "_linalg_svd"}
NO_KERNEL = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
NO_KERNEL |= {"_unsafe_view", "_local_scalar_dense", "_linalg_check_errors"}


class Counts:
    """Launches by operator, and the rest by calling line. A blocking upload also drains a GPU."""

    def __init__(self):
        self.clear()

    def clear(self):
        self.launches, self.syncs, self.uploads, self.uploaded_bytes = (Counter() for _ in range(4))

    def totals(self):
        return {name: counter.total() for name, counter in vars(self).items()}


class DeviceTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    device = property(lambda self: torch.device("cuda", torch.cuda.current_device()))
    is_cuda = True

    def __new__(cls, values):
        layout = values.shape, values.stride(), values.storage_offset()
        self = cls._make_wrapper_subclass(cls, *layout, dtype=values.dtype, device=BACKEND)
        self.host = values
        return self

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        raise RuntimeError(f"{func} on a simulated tensor, outside its block or thread")

    def _set_data(self, other):
        with torch._C._DisableTorchDispatch():
            torch.Tensor.data.__set__(self, other)
        self.host = other.host

    data = property(torch.Tensor.detach, _set_data)

    def numpy(self, *, force=False):
        if not force:
            raise TypeError("can't convert cuda device type tensor to numpy. Use Tensor.cpu()")
        return self.detach().cpu().numpy()

    def tolist(self):
        return self.cpu().tolist()

    def untyped_storage(self):  # safetensors looks for shared memory
        return self.host.untyped_storage()

    def __repr__(self):
        return f"DeviceTensor({self.host})"


class _CudaAsBackend(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if func is torch.Tensor.cuda:
            return args[0].to(BACKEND)
        if func in (torch.Tensor.to, torch._C._nn._parse_to):
            args = map(_translated, args)
        if "device" in kwargs:
            kwargs["device"] = _translated(kwargs["device"])
        return func(*args, **kwargs)


class _Rules(TorchDispatchMode):
    def __init__(self, counts, atomics):
        super().__init__()
        self.counts, self.atomics = counts, atomics

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, func.overloadpacket.__name__.rstrip("_")
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        ours = [each for each in tensors if isinstance(each, DeviceTensor)]
        theirs = [each for each in tensors if not isinstance(each, DeviceTensor)]
        target = kwargs.get("device")
        stays = bool(ours) if target is None else target.type == BACKEND.type
        if func.namespace == "c10d" and name != "barrier":
            _require(not theirs and all(t.is_contiguous() for t in ours), func, "NCCL refuses this")
        if not ours and not stays:
            return func(*args, **kwargs)

        if name in ("copy", "_to_copy"):
            source, stays = (args[1], args[0].is_cuda) if name == "copy" else (args[0], stays)
            self._count(name, [] if source.is_cuda else [source], not stays, source.is_cuda & stays)
        else:
            indices = [i for i in args[1] if i is not None] if name in INDEXING else []
            uploads = [index for index in indices if not index.is_cuda]
            for tensor in theirs if target is None else []:
                written = tensor is kwargs.get("out") or (tensor is args[0] and _writes(func))
                scalar = tensor.dim() == 0 and name in TAKE_CPU_SCALARS and not written
                allowed = scalar or any(tensor is index for index in uploads)
                _require(allowed, func, "Expected all tensors to be on the same device")
            _require(kwargs.get("generator") is None, func, "Expected a 'cuda' generator")
            _require(name not in FLOATS_ONLY or ours[0].is_floating_point(), func, "no CUDA kernel")
            masked = any(index.is_cuda and index.dtype == torch.bool for index in indices)
            launch = not func.is_view and name not in NO_KERNEL
            self._count(name, uploads, masked or name in SYNCING, launch)

        plain, options = tree_map_only(DeviceTensor, lambda each: each.host, (args, kwargs))
        if target is not None:
            options["device"] = torch.device("cpu")
        if self.atomics and name == "index_add":
            into, dim, index, added = plain
            order = torch.tensor(random.sample(range(len(index)), len(index)), dtype=torch.int64)
            plain = into, dim, index[order], added.index_select(dim, order)
        result = func(*plain, **options)
        given = {id(each.host): each for each in ours if _writes(func) or func.namespace == "c10d"}
        for each in given.values():
            if (each.shape, each.stride()) != (each.host.shape, each.host.stride()):  # as by t_()
                each.data = DeviceTensor(each.host)

        def wrap(values):
            return given[id(values)] if id(values) in given else DeviceTensor(values)

        return tree_map_only(torch.Tensor, wrap, result) if stays else result

    def _count(self, name, uploads, sync, launch):
        if launch:
            self.counts.launches[name] += 1
        if sync:
            self.counts.syncs[f"{_caller()} {name}"] += 1
        for tensor in uploads:
            self.counts.uploads[_caller()] += 1
            self.counts.uploaded_bytes[_caller()] += tensor.nbytes


def _writes(func):
    return func._schema.is_mutable


def _require(condition, func, message):
    if not condition:
        raise RuntimeError(f"{message} (simulated cuda, in {func})")


def _translated(value):
    return BACKEND if isinstance(value, str | torch.device) and "cuda" in str(value) else value


def _caller():
    frame = inspect.currentframe()
    while frame.f_globals["__name__"].partition(".")[0] in ("torch", __name__) and frame.f_back:
        frame = frame.f_back
    return f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"


@cache
def _register():
    _setup_privateuseone_for_python_backend("simulated")
    torch._C._set_only_lift_cpu_tensors(True)  # so that torch.tensor's upload can be seen


@contextmanager
def simulated_cuda(bfloat16=True, atomics=False, memory=80 * 10**9):
    """Yields `Counts`. With `atomics`, index_add sums in a random order, as CUDA's does."""
    _register()
    counts = Counts()
    answers = {"is_available": True, "current_device": 0, "is_bf16_supported": bfloat16}
    answers |= {"mem_get_info": (memory, memory), "memory_reserved": 0}
    answers |= {"get_device_capability": (9, 0) if bfloat16 else (7, 0)}
    stubs = {name: lambda *_, _answer=answer, **__: _answer for name, answer in answers.items()}
    one_thread = torch.autograd.set_multithreading_enabled(False)
    with patch.multiple(torch.cuda, **stubs), one_thread, _CudaAsBackend(), _Rules(counts, atomics):
        yield counts
