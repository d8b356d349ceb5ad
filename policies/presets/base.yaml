# What ordinary programs need: the host's software, read-only, and private scratch space.
# No home directory, no /etc/shadow, no network.
#
# A file of /etc is listed if an ordinary tool fails, gives another result or is less safe without it. None is listed
# that is a place for a credential, a key or the host's identity. Where a folder has both kinds, its files are named.
version: 1
environment:
  PATH: /usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
  HOME: /tmp
filesystem:
  - &system {path: /usr, source: /usr, type: host, consistency: cached, optional: true}
  - {<<: *system, path: /bin, source: /bin}
  - {<<: *system, path: /sbin, source: /sbin}
  - {<<: *system, path: /lib, source: /lib}
  - {<<: *system, path: /lib32, source: /lib32}
  - {<<: *system, path: /lib64, source: /lib64}
  - {<<: *system, path: /libx32, source: /libx32}
  # npm, pip and Cargo keep the login of a registry here when they are installed for all users.
  - {path: /usr/etc/npmrc, type: hidden}
  - {path: /usr/local/etc/npmrc, type: hidden}
  - {path: /usr/pip.conf, type: hidden}
  - {path: /usr/local/pip.conf, type: hidden}
  - {path: /usr/local/cargo/credentials, type: hidden}
  - {path: /usr/local/cargo/credentials.toml, type: hidden}
  # Commands such as awk, cc and java are links that lead through this folder.
  - {<<: *system, path: /etc/alternatives, source: /etc/alternatives}
  # The loaders of glibc and musl find libraries through these.
  - {<<: *system, path: /etc/ld.so.cache, source: /etc/ld.so.cache}
  - {<<: *system, path: /etc/ld.so.conf, source: /etc/ld.so.conf}
  - {<<: *system, path: /etc/ld.so.conf.d, source: /etc/ld.so.conf.d}
  - {<<: *system, path: /etc/ld-musl-x86_64.path, source: /etc/ld-musl-x86_64.path}
  # The time zone, as the C library and as Java read it, and the short names of locales.
  - {<<: *system, path: /etc/localtime, source: /etc/localtime}
  - {<<: *system, path: /etc/timezone, source: /etc/timezone}
  - {<<: *system, path: /etc/locale.alias, source: /etc/locale.alias}
  # Installers and build tools ask which distribution this is.
  - {<<: *system, path: /etc/os-release, source: /etc/os-release}
  # Names of protocols and ports, and the order in which getaddrinfo returns addresses.
  - {<<: *system, path: /etc/protocols, source: /etc/protocols}
  - {<<: *system, path: /etc/services, source: /etc/services}
  - {<<: *system, path: /etc/gai.conf, source: /etc/gai.conf}
  # su and FTP servers treat a shell that is not listed here as a restricted one.
  - {<<: *system, path: /etc/shells, source: /etc/shells}
  # File types, by extension and by content.
  - {<<: *system, path: /etc/mime.types, source: /etc/mime.types}
  - {<<: *system, path: /etc/magic, source: /etc/magic}
  # Descriptions of terminals that the administrator has added.
  - {<<: *system, path: /etc/terminfo, source: /etc/terminfo}
  # Certificate authorities. Keys belong in /etc/ssl/private.
  - {<<: *system, path: /etc/ssl/certs, source: /etc/ssl/certs}
  # Elsewhere than on Debian that folder has only links. They lead to what a tool has extracted, which is never a key.
  - {<<: *system, path: /etc/pki/ca-trust/extracted, source: /etc/pki/ca-trust/extracted}
  - {<<: *system, path: /etc/ca-certificates/extracted, source: /etc/ca-certificates/extracted}
  - {<<: *system, path: /var/lib/ca-certificates, source: /var/lib/ca-certificates}
  # The names under which OpenSSL, curl, Go and Java look for them there.
  - {<<: *system, path: /etc/ssl/cert.pem, source: /etc/ssl/cert.pem}
  - {<<: *system, path: /etc/ssl/ca-bundle.pem, source: /etc/ssl/ca-bundle.pem}
  - {<<: *system, path: /etc/pki/tls/cert.pem, source: /etc/pki/tls/cert.pem}
  - {<<: *system, path: /etc/pki/tls/certs/ca-bundle.crt, source: /etc/pki/tls/certs/ca-bundle.crt}
  - {<<: *system, path: /etc/pki/java/cacerts, source: /etc/pki/java/cacerts}
  # The ciphers and protocol versions that the host permits. Without them, libraries accept weaker ones.
  - {<<: *system, path: /etc/ssl/openssl.cnf, source: /etc/ssl/openssl.cnf}
  - {<<: *system, path: /etc/pki/tls/openssl.cnf, source: /etc/pki/tls/openssl.cnf}
  - {<<: *system, path: /etc/crypto-policies, source: /etc/crypto-policies}
  - {<<: *system, path: /etc/gnutls/config, source: /etc/gnutls/config}
  - {<<: *system, path: /etc/gcrypt, source: /etc/gcrypt}
  # Which font a name stands for, and the paper size. Documents come out differently without them.
  - {<<: *system, path: /etc/fonts, source: /etc/fonts}
  - {<<: *system, path: /etc/papersize, source: /etc/papersize}
  - {<<: *system, path: /etc/paperspecs, source: /etc/paperspecs}
  # The index of the system's fonts, without which each run reads all of them.
  - {<<: *system, path: /var/cache/fontconfig, source: /var/cache/fontconfig}
  # ImageMagick's security policy, which turns off dangerous formats and sets limits, and its fonts and helpers.
  - {<<: *system, path: /etc/ImageMagick-6, source: /etc/ImageMagick-6}
  - {<<: *system, path: /etc/ImageMagick-7, source: /etc/ImageMagick-7}
  # Ghostscript's font maps. Debian builds them in /var, and links to them from /usr.
  - {<<: *system, path: /etc/ghostscript, source: /etc/ghostscript}
  - {<<: *system, path: /var/lib/ghostscript, source: /var/lib/ghostscript}
  # TeX's settings, which say what a document may run and write, and the formats that Debian builds from them.
  - {<<: *system, path: /etc/texmf, source: /etc/texmf}
  - {<<: *system, path: /var/lib/texmf, source: /var/lib/texmf}
  # Where man finds pages, on Debian and elsewhere, and the macros that format them.
  - {<<: *system, path: /etc/manpath.config, source: /etc/manpath.config}
  - {<<: *system, path: /etc/man_db.conf, source: /etc/man_db.conf}
  - {<<: *system, path: /etc/groff, source: /etc/groff}
  # XML catalogues, without which a parser fetches document types and style sheets from the network.
  - {<<: *system, path: /etc/xml, source: /etc/xml}
  # Python's start-up hook, which Debian links to from /usr.
  - {<<: *system, path: /etc/python3.9/sitecustomize.py, source: /etc/python3.9/sitecustomize.py}
  - {<<: *system, path: /etc/python3.10/sitecustomize.py, source: /etc/python3.10/sitecustomize.py}
  - {<<: *system, path: /etc/python3.11/sitecustomize.py, source: /etc/python3.11/sitecustomize.py}
  - {<<: *system, path: /etc/python3.12/sitecustomize.py, source: /etc/python3.12/sitecustomize.py}
  - {<<: *system, path: /etc/python3.13/sitecustomize.py, source: /etc/python3.13/sitecustomize.py}
  - {<<: *system, path: /etc/python3.14/sitecustomize.py, source: /etc/python3.14/sitecustomize.py}
  # Perl's list of XML parsers. The rest of /etc/perl can hold the logins of proxies.
  - {<<: *system, path: /etc/perl/XML/SAX/ParserDetails.ini, source: /etc/perl/XML/SAX/ParserDetails.ini}
  # OCaml's library path.
  - {<<: *system, path: /etc/ocamlfind.conf, source: /etc/ocamlfind.conf}
  # R's library path and compiler flags. Renviron can hold tokens, so it is the copy that the package ships.
  - {<<: *system, path: /etc/R/ldpaths, source: /etc/R/ldpaths}
  - {<<: *system, path: /etc/R/Makeconf, source: /etc/R/Makeconf}
  - {<<: *system, path: /etc/R/Renviron, source: /usr/lib/R/etc/Renviron.ucf}
  # Maven's class path and log format. Its settings.xml holds the logins of repositories.
  - {<<: *system, path: /etc/maven/m2.conf, source: /etc/maven/m2.conf}
  - {<<: *system, path: /etc/maven/logging, source: /etc/maven/logging}
  # LibreOffice does not start without these. Its registry can hold an LDAP password, so it is the package's copy.
  - {<<: *system, path: /etc/libreoffice/sofficerc, source: /etc/libreoffice/sofficerc}
  - {<<: *system, path: /etc/libreoffice/registry, source: /usr/lib/libreoffice/share/.registry}
  # Debian's Chromium does not start without one of its files of flags. Another file there holds keys.
  - {<<: *system, path: /etc/chromium.d/default-flags, source: /etc/chromium.d/default-flags}
  # Debian keeps these parts of each JDK here: its list of virtual machines, its security policy, and the defaults for
  # logging, monitoring, calendars and XML. net.properties and the rest of management/ can hold passwords.
  - {<<: *system, path: /etc/java-8-openjdk/jvm-amd64.cfg, source: /etc/java-8-openjdk/jvm-amd64.cfg}
  - {<<: *system, path: /etc/java-8-openjdk/security, source: /etc/java-8-openjdk/security}
  - {<<: *system, path: /etc/java-8-openjdk/logging.properties, source: /etc/java-8-openjdk/logging.properties}
  - <<: *system
    path: /etc/java-8-openjdk/management/management.properties
    source: /etc/java-8-openjdk/management/management.properties
  - {<<: *system, path: /etc/java-8-openjdk/calendars.properties, source: /etc/java-8-openjdk/calendars.properties}
  - <<: *system
    path: /etc/java-8-openjdk/content-types.properties
    source: /etc/java-8-openjdk/content-types.properties
  - {<<: *system, path: /etc/java-11-openjdk/jvm-amd64.cfg, source: /etc/java-11-openjdk/jvm-amd64.cfg}
  - {<<: *system, path: /etc/java-11-openjdk/security, source: /etc/java-11-openjdk/security}
  - {<<: *system, path: /etc/java-11-openjdk/logging.properties, source: /etc/java-11-openjdk/logging.properties}
  - <<: *system
    path: /etc/java-11-openjdk/management/management.properties
    source: /etc/java-11-openjdk/management/management.properties
  - {<<: *system, path: /etc/java-11-openjdk/jfr, source: /etc/java-11-openjdk/jfr}
  - {<<: *system, path: /etc/java-17-openjdk/jvm-amd64.cfg, source: /etc/java-17-openjdk/jvm-amd64.cfg}
  - {<<: *system, path: /etc/java-17-openjdk/security, source: /etc/java-17-openjdk/security}
  - {<<: *system, path: /etc/java-17-openjdk/logging.properties, source: /etc/java-17-openjdk/logging.properties}
  - <<: *system
    path: /etc/java-17-openjdk/management/management.properties
    source: /etc/java-17-openjdk/management/management.properties
  - {<<: *system, path: /etc/java-17-openjdk/jfr, source: /etc/java-17-openjdk/jfr}
  - {<<: *system, path: /etc/java-21-openjdk/jvm-amd64.cfg, source: /etc/java-21-openjdk/jvm-amd64.cfg}
  - {<<: *system, path: /etc/java-21-openjdk/security, source: /etc/java-21-openjdk/security}
  - {<<: *system, path: /etc/java-21-openjdk/logging.properties, source: /etc/java-21-openjdk/logging.properties}
  - <<: *system
    path: /etc/java-21-openjdk/management/management.properties
    source: /etc/java-21-openjdk/management/management.properties
  - {<<: *system, path: /etc/java-21-openjdk/jfr, source: /etc/java-21-openjdk/jfr}
  - {<<: *system, path: /etc/java-21-openjdk/jaxp.properties, source: /etc/java-21-openjdk/jaxp.properties}
  - {<<: *system, path: /etc/java-25-openjdk/jvm-amd64.cfg, source: /etc/java-25-openjdk/jvm-amd64.cfg}
  - {<<: *system, path: /etc/java-25-openjdk/security, source: /etc/java-25-openjdk/security}
  - {<<: *system, path: /etc/java-25-openjdk/logging.properties, source: /etc/java-25-openjdk/logging.properties}
  - <<: *system
    path: /etc/java-25-openjdk/management/management.properties
    source: /etc/java-25-openjdk/management/management.properties
  - {<<: *system, path: /etc/java-25-openjdk/jfr, source: /etc/java-25-openjdk/jfr}
  - {<<: *system, path: /etc/java-25-openjdk/jaxp.properties, source: /etc/java-25-openjdk/jaxp.properties}
  # The sandbox's own accounts, names, CPUs, limits and scratch space.
  - {path: /etc/passwd, type: view, generate: passwd}
  - {path: /etc/group, type: view, generate: group}
  - {path: /etc/hosts, type: view, generate: hosts}
  - {path: /etc/nsswitch.conf, type: view, content: "passwd: files\ngroup: files\nhosts: files dns\n"}
  - {path: /etc/resolv.conf, type: view, content: "nameserver 127.0.0.53\n"}
  - {path: /proc, type: proc}
  - {path: /sys, type: sys}
  - {path: /dev, type: dev}
  - {path: /dev/shm, type: tmpfs}
  - {path: /run, type: tmpfs}
  - {path: /run/lock, type: tmpfs}
  - {path: /tmp, type: tmpfs}
  - {path: /var/tmp, type: tmpfs}
