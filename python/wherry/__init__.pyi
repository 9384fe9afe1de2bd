# ruff: noqa: F403
from wherry import amp as amp
from wherry import autograd as autograd
from wherry import backends as backends
from wherry import checkpoint as checkpoint
from wherry import cuda as cuda
from wherry import distributed as distributed
from wherry import distributions as distributions
from wherry import finetune as finetune
from wherry import func as func
from wherry import generation as generation
from wherry import interop as interop
from wherry import jit as jit
from wherry import linalg as linalg
from wherry import memory as memory
from wherry import models as models
from wherry import nn as nn
from wherry import ops as ops
from wherry import optim as optim
from wherry import profiler as profiler
from wherry import random as random
from wherry import special as special
from wherry import testing as testing
from wherry import tokenizer as tokenizer
from wherry import utils as utils
from wherry._disk import disk as disk
from wherry._io.serialization import load as load
from wherry._io.serialization import save as save
from wherry._tensor.functions.arithmetic import *
from wherry._tensor.functions.comparison import *
from wherry._tensor.functions.contraction import *
from wherry._tensor.functions.conversion import *
from wherry._tensor.functions.counting import *
from wherry._tensor.functions.creation import *
from wherry._tensor.functions.equivalents import *  # type: ignore[assignment]
from wherry._tensor.functions.exchange import *
from wherry._tensor.functions.gathering import *
from wherry._tensor.functions.joining import *
from wherry._tensor.functions.matrices import *
from wherry._tensor.functions.pointwise import *
from wherry._tensor.functions.products import *
from wherry._tensor.functions.rearranging import *
from wherry._tensor.functions.reduction import *
from wherry._tensor.functions.sampling import *
from wherry._tensor.functions.settings import *
from wherry._tensor.functions.sorting import *
from wherry._tensor.functions.statistics import *
from wherry._tensor.functions.views import *
from wherry._tensor.namespace import *
from wherry.amp import autocast as autocast
from wherry.amp import get_autocast_dtype as get_autocast_dtype
from wherry.amp import is_autocast_enabled as is_autocast_enabled
from wherry.autograd import enable_grad as enable_grad
from wherry.autograd import inference_mode as inference_mode
from wherry.autograd import is_grad_enabled as is_grad_enabled
from wherry.autograd import no_grad as no_grad
from wherry.autograd import set_grad_enabled as set_grad_enabled
from wherry.backends import absent
from wherry.backends import version as version
from wherry.func import vmap as vmap
from wherry.interop import from_torch as from_torch
from wherry.jit import BudgetError as BudgetError
from wherry.jit import compile as compile
from wherry.jit import scripting
from wherry.jit import to_static as to_static
from wherry.linalg import pinverse as pinverse
from wherry.nn.functional import conv1d as conv1d
from wherry.nn.functional import conv2d as conv2d
from wherry.nn.functional import conv3d as conv3d
from wherry.nn.functional import conv_transpose1d as conv_transpose1d
from wherry.nn.functional import conv_transpose2d as conv_transpose2d
from wherry.nn.functional import conv_transpose3d as conv_transpose3d
from wherry.nn.functional import cosine_similarity as cosine_similarity
from wherry.nn.functional import group_norm as group_norm
from wherry.nn.functional import layer_norm as layer_norm
from wherry.nn.functional import max_pool2d as max_pool2d
from wherry.nn.functional import pairwise_distance as pairwise_distance
from wherry.nn.functional import pdist as pdist
from wherry.nn.functional import pixel_shuffle as pixel_shuffle
from wherry.nn.functional import pixel_unshuffle as pixel_unshuffle
from wherry.nn.functional import rms_norm as rms_norm
from wherry.nn.functional import selu as selu
from wherry.random import get_rng_state as get_rng_state
from wherry.random import initial_seed as initial_seed
from wherry.random import manual_seed as manual_seed
from wherry.random import seed as seed
from wherry.random import set_rng_state as set_rng_state

__version__: str
accelerator = mps = mtia = xpu = absent
compiler = scripting
