"""cleanvision, asked for only the checks that ours shares with it.

usage: cleanvision_check.py FOLDER
"""

import sys

from cleanvision import Imagelab

if __name__ == "__main__":
    Imagelab(sys.argv[1], verbose=False).find_issues(
        {"exact_duplicates": {}, "near_duplicates": {}, "odd_size": {}}, verbose=False
    )
