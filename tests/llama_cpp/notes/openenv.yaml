spec_version: 1
name: notes
version: 0.1.0
