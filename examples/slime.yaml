# slime's --custom-config-path. See docs/slime.md.
envserver:
  url: http://localhost:8000
