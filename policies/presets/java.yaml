# Java, Maven and Gradle: the system's and SDKMAN's. Caches stay in the sandbox, and it has no network.
# toolchains.yaml adds what the caller has installed in their home folder.
version: 1
extends: [base]
environment:
  # Before Java 18, sources and file names are otherwise taken for ASCII.
  LANG: C.UTF-8
filesystem:
  # The host's can hold logins. This one keeps its rule against repositories over plain HTTP.
  - path: /etc/maven/settings.xml
    type: view
    content: |
      <settings>
        <mirrors>
          <mirror>
            <id>maven-default-http-blocker</id>
            <mirrorOf>external:http:*</mirrorOf>
            <url>http://0.0.0.0/</url>
            <blocked>true</blocked>
          </mirror>
        </mirrors>
      </settings>
