---
balancers:
  hosts:
    lb1: {ansible_host: 10.0.0.2}
mail:
  hosts:
    mail1: {ansible_host: 10.0.1.11}
    mail2: {ansible_host: 10.0.1.12}
