#pragma once

void batchnorm_forward_twin(const void *args);  /* BatchNormArgs */
void batchnorm_backward_twin(const void *args); /* BatchNormGradientArgs */
