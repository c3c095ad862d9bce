"""Faults for a forked command, which can import this module but not a test's."""

import signal

from tcw_plugin.forecasting import trained


def terminate_after_one_frame():
    predict = trained.predict

    def interrupted(*arguments, **options):
        yield next(predict(*arguments, **options))
        signal.raise_signal(signal.SIGTERM)

    trained.predict = interrupted
