from .prompts import SYSTEM_PROMPT as SYSTEM_PROMPT
from .prompts import default_system_prompt as default_system_prompt
from .reconsider.hook import Reconsider as Reconsider
from .trainer import LiftGRPOTrainer as LiftGRPOTrainer
