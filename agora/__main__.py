"""`python -m agora`"""

from agora.cli import main

main(prog_name="agora")
