//! Fixes as the dashboard lists and counts them.
