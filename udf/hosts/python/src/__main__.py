import sys

if sys.version_info < (3, 9):  # noqa: UP036
    sys.exit("this is Python " + sys.version.split()[0] + ", and functions need 3.9 or later")

from tailrace_host.server import serve

serve(sys.argv[1:])
