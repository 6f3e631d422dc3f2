"""Warnings for the user about how an objective reports, saves or cleans up."""

NEVER_RESUMES = (
    "The objective writes to its checkpoint folder but never reads current_trial().step, "
    "so a run that loses its state starts again. Read step, or call start_at, even on a fresh start."
)
SAVES_LATE = (
    "The objective saved only logs or metrics before its first step ended, so the step of its checkpoint is not known, "
    "and a run that loses its state repeats steps. Save before each yield or report, or always call start_at."
)
EXTRA_STEPS = "The objective {} more than its {} steps. Each run is ended at the last, and its value is taken there."
NOT_A_NUMBER = "The objective returns a {}, which is not a number. Each run's value is that of its last step."
OWN_THREAD = "A run with steps runs in its own thread. If the objective needs the main thread, {}."
NO_STEPS = "The objective reports steps, but no run is paused. Give the study steps=, the reports in a full run."
IGNORES_DROP = (
    "The objective caught the GeneratorExit that drops a run, and went on. That work is not recorded. "
    "Catch Exception, not BaseException, or raise it again."
)
CLEANUP_RAISED = "The cleanup of trial {} raised {}: {}"
