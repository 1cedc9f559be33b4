my_function.jar: MyFunction.java pom.xml
	mvn --batch-mode --quiet compiler:compile jar:jar
	cp target/$@ $@
