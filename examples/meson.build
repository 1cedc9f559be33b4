subdir('udf')
