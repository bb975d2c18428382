/* The twins of convolution and its gradients. */
#pragma once

void conv_forward_twin(const void *args);         /* ConvArgs */
void conv_data_gradient_twin(const void *args);   /* ConvArgs */
void conv_weight_gradient_twin(const void *args); /* ConvWeightsArgs */
