from . import models as models
from . import policies as policies
from . import stopping as stopping
from .study import Study as Study
from .spaces import Choice as Choice, Float as Float, Int as Int, Ordinal as Ordinal, Pool as Pool
