"""Tests of the keywords that every pool shares."""
