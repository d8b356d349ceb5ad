version: 1
engine: kvm
syscalls: {allow: ["@basic"]}
network:
  mode: stack
  tap: {name: tap0, addresses: [192.0.2.2/24], gateways: [192.0.2.1], name_servers: [192.0.2.1]}
  publish: ["192.0.2.2:80:8080"]
