transform_sources += files(
  'calendar.c',
  'case.c',
  'common.c',
  'digest.c',
  'flink.c',
  'json.c',
  'like.c',
  'math.c',
  'nested.c',
  'regex.c',
  'regex_spelling.c',
  'regexp.c',
  'text.c',
  'time_pattern.c',
  'time_pattern_read.c',
  'time_text.c',
)
transform_libraries += [dependency('libcrypto'), dependency('libutf8proc')]
