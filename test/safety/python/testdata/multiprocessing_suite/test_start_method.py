"""CPython's tests of multiprocessing. Some releases install them without the modules that name a start method."""

import os

from test._test_multiprocessing import install_tests_in_module_dict

install_tests_in_module_dict(globals(), os.environ["START_METHOD"])
