
By_scaleJ®'