"""Faults for a forked command, which can import this module but not a test's."""

import signal

from tcw_plugin.api import forecasting


def terminate_after_one_frame():
    predict = forecasting.predict

    def interrupted(*arguments, **options):
        yield next(predict(*arguments, **options))
        signal.raise_signal(signal.SIGTERM)

    forecasting.predict = interrupted
