"""An invented fleet. Its people, machines and projects are made up; all that reads them is real."""
