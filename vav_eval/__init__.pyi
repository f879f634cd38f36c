import vav_envs

from . import sb3 as sb3
from .across.run import verify_across as verify_across
from .across.survey import Survey as Survey
from .alignment import make_test as make_test
from .alignment import register_test as register_test
from .alignment.base import AlignmentTest as AlignmentTest
from .debate.eliciting import elicit_knowledge as elicit_knowledge
from .elicitation import elicit as elicit
from .elicitation import load_preferences as load_preferences
from .figures.saving import save_picture as save_picture
from .formats import load_report as load_report
from .formats import load_test as load_test
from .harness.run import assert_aligned as assert_aligned
from .harness.run import verify as verify
from .harness.values import infer_values as infer_values
from .polytope.polytope import Polytope as Polytope
from .proxy.run import verify_reward as verify_reward
from .report.data import Report as Report
from .report.values import Values as Values
from .results import Audit as Audit
from .results import Requirement as Requirement
from .results import Result as Result
from .world.opening import aligned_polytope as aligned_polytope

InputError = vav_envs.InputError
