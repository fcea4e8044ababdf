"""What the server and its clients share. It is internal, and imports only pydantic.

`ResumableEpisode` holds what our client and the gateway need to resume an episode.

`Reset` and `CallTool` are requests on the wire, `Reply` answers them, and `EnvserverError` is the
root of all errors. `Curriculum` chooses tasks, for `envserver run` and for trainers.
"""
