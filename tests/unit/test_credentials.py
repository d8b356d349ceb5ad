"""Where the credentials in a command are. In each example, they are between « and »."""

import random
import re
import shlex

import pytest

from liteshield.policy.credentials import find_credentials, holds_credential

COMMANDS = """
redis-server --port 0 --requirepass «hunter2» --masterauth «other» --save ''
redis-server --user app on '>«hunter2»' '~*'
redis-cli -p 6379 -a «hunter2» ping
redis-cli auth «hunter2»
redis-cli config set requirepass «hunter2»
redis-cli -u redis://:«hunter2»@db:6379/0
server --password «hunter2» --db-password=«a b;c=d» --api-key «123456»
server --password «/Xk3+a9Q=» --client-secret «-9fA2»
mysql -u root -p«hunter2» -P 3306 shop
/usr/bin/mysqldump --password=«hunter2» shop
sudo -u mysql env A=b mariadb -p«hunter2»
curl -u me:«hunter:2» https://example.org
curl -fsSu me:«hunter2» --proxy-user=me:«other» -ume:«third» https://example.org
curl -H 'Authorization: Bearer «hunter2»' -H 'X-Api-Key:«other»' -H 'Cookie: «a=b; c=d»' -H 'Accept: */*'
curl '--header=Authorization: Basic «aGk6aG8=»'
curl -d '{"user": "me", "password": "«hunter 2»"}' -d 'user=me&password=«hunter2»&go=1'
curl 'https://example.org/?a=1&access_token=«hunter2»&b=2' 'https://example.org/?key=«hunter2hunter2»'
sshpass -p «hunter2» ssh -p 2222 host
sshpass -p«hunter2» scp -p file host:
java -Djavax.net.ssl.keyStorePassword=«hunter2» -Dport=80 -jar app.jar
keytool -storepass «hunter2» -list
psql 'host=db password=«hunter2» user=me' 'password=«hunter2» host=db' "host=db password='«hunter 2»'"
psql -c "alter role me password '«hunter2»'"
app 'Server=db;User Id=me;Password=«hunter 2»;Encrypt=true' 'me:«hunter2»@tcp(db:3306)/shop'
app postgres://me:«hunter@2»@db/shop --url=amqp://me:«hunter/2»@mq 'jdbc:mysql://db/shop?password=«hunter2»'
git clone https://x-access-token:«hunter2»@example.org/a.git
mount -o user=me,password=«hunter2»,ro //host/share /mnt
openssl enc -aes-256-cbc -pass pass:«hunter2» -k «other»
openssl pkcs12 -passin pass:«hunter2» -passout env:OUT -keyout out
env PGPASSWORD=«hunter2» MYSQL_PWD=«other» LANG=C psql
vault server -dev -dev-root-token-id=«hunter2»
consul agent -encrypt «hunter2» -encrypt=«other»
ttyd -p 7681 -c me:«hunter2» bash
docker login -u me -p «hunter2»
ldapsearch -D cn=me -w «hunter2»
smbclient -U me%«hunter2» //host/share
aws configure set aws_secret_access_key «hunter2»
app «ghp_aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa»
sh -c 'cd /data && exec redis-server --requirepass «hunter2»; echo done'
bash -ec 'mysql -p"«hunter 2»" | gzip; mkdir -pv x; TOKEN=«other» run'
sh -c 'x=$(curl -u me:«hunter2» host); echo "$x"'
sh -c "sh -c 'redis-cli -a «hunter2» ping'"
sh -c 'echo "requirepass «hunter2»" > redis.conf'
ssh host 'mysql -p«hunter2» shop'
python3 -c "connect(password='«hunter2»', port=1)"
app '{"password" :  "«hunter\\"2»"}' 'password   = «hunter2»' 'password\t=\t«hunter2»'
app postgres://me@corp:«hunter2»@db/shop 'postgres://me:«hun#ter?2»@db/shop'
mysqldump --databases zip -p«hunter2»
curl -o login -u me:«hunter2» host
pip install git+ssh://git@example.org:team/app@main 'http://host:80?to=a@b' 'http://[::1]?to=a@b'
server -p 8080 -a 0.0.0.0 -u me:you
mkdir -p /var/lib/mysql -pv
tar -C /var/lib/mysql -pxf a.tar
docker run --name mysql -p3306:3306 -u 1000:1000 image
mysql -p shop
mysql --password shop
psql --password shop -p 5432
sshpass -f file ssh -p 22 host
curl -u me https://example.org:8443/a@b http://auth:8080/ -b jar
server --password-file /run/password --password-stdin input --token /run/secrets/token --credentials key.json
server --no-auth input --auth --verbose --auth=none --max-tokens 100 --bypass cache --requirepass ''
initdb --auth=trust --auth scram-sha-256 --pwfile=x
etcd --initial-cluster-token etcd-cluster-1 --auth-token simple
python3 -c "password=os.getenv('PASSWORD'); token = os.environ['TOKEN']"
ffmpeg -pass 2 -i in
sh -c 'redis-cli -a "$PASSWORD" ping; mysql -p$(cat /run/secrets/db); curl -u "$user:$password" host'
sh -c 'echo the password is wrong; cat /etc/passwd'
grep -c password file
sh -c 'printf "password=%s" "$PASSWORD"'
""".strip().splitlines()


@pytest.mark.parametrize("line", COMMANDS)
def test_the_credentials_are_found_and_nothing_else(line):
    marked = shlex.split(line.replace("«a b;c=d»", "'«a b;c=d»'"))
    words = [re.sub("[«»]", "", word) for word in marked]
    for position, start, end, _ in reversed(find_credentials(words)):
        word = words[position]
        words[position] = f"{word[:start]}«{word[start:end]}»{word[end:]}"
    assert words == marked


def test_a_value_that_is_filled_in_at_launch_is_no_credential():
    assert find_credentials(["app", "--password", "\0", "redis://:\0@db", "Authorization: Bearer \0"]) == []


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("PGPASSWORD", "hunter2", True),
        ("SECRET_KEY_BASE", "hunter2", True),
        ("DATABASE_URL", "postgres://me:hunter2@db/shop", True),
        ("JAVA_OPTS", "-Xmx1g -Ddb.password=hunter2", True),
        ("DATABASE_URL", "postgres://me@db:5432/shop", False),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/etc/app/key.json", False),
        ("USE_AUTH", "true", False),
        ("PWD", "/srv", False),
    ],
)
def test_a_variable_is_judged_by_its_name_and_its_value(name, value, expected):
    assert holds_credential(name, value) == expected


def test_findings_in_any_words_are_in_order_apart_and_not_empty():
    pieces = [*"'\"`\\ \n;&=:@$(){}", "$(", "sh", "-c", "-p", "mysql", "password", "--token", "://", "pass:", "abc"]
    generator = random.Random(1)
    for _ in range(3000):
        words = ["".join(generator.choices(pieces, k=generator.choice((1, 1, 12)))) for _ in range(5)]
        reached = (0, 0)
        for position, start, end, _ in find_credentials(words):
            assert reached <= (position, start)
            assert start < end <= len(words[position])
            reached = (position, end)
