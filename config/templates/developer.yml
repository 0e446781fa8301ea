# Your own settings for this project. Keep this file out of Git.
# They override the team's, except for those in its locked_keys.

personas:
  # Persona ids to use in place of the team's cast.
  override: []
  # Persona ids to leave out of the cast.
  ignore: []

# `skillgate link` calls a sibling repository large if it has more files than this.
linked_projects_max_files: 20000
