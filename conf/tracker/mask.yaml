# Follows the first mask, as `movos segment --mask` does. See movos.tracking.settings.TrackerSettings.
_target_: movos.tracking.settings.TrackerSettings
guide: mask
repository: facebook/sam2.1-hiera-tiny
size: 768
references: 1
recent: 2
margin: 1.3
