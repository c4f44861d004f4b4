"""The Python code through pip, for machines without ROS. The description is in setup.cfg."""

from setuptools import setup

setup()
