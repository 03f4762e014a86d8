from triton_obs.cli import main

main()
